"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { times, pictureSize, videoSize } = data;
const video = byId("video");
const drawing = byId("drawing");
const nameInput = byId("name");
const targets = data.targets.map((target) => ({ ...target, keyframes: new Map(target.keyframes) }));
const MIN_DRAG_PIXELS = 3;
let frameIndex = 0;
let drag = null;
let hasUnsavedChanges = false;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const getColor = (index) => data.colors[index % data.colors.length];
const getSelectedTarget = () => targets.find((target) => target.name === nameInput.value.trim());
const listKeyframes = (target) => [...target.keyframes].sort(([a], [b]) => a - b);

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function getContext(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  return canvas.getContext("2d");
}

function drawBoxes() {
  const context = getContext(drawing);
  const scales = [drawing.width / videoSize[0], drawing.height / videoSize[1]];
  const boxes = targets.map((target, index) => [target.keyframes.get(frameIndex), getColor(index)]);
  for (const [box, color] of [...boxes, [drag?.box, "#fff"]].filter(([box]) => box)) {
    for (const [style, dashes] of [["#000", []], [color, [6, 4]]]) {
      Object.assign(context, { strokeStyle: style, lineWidth: 2 * devicePixelRatio });
      context.setLineDash(dashes);
      context.strokeRect(...box.map((value, index) => value * scales[index % 2]));
    }
  }
}

function drawTimeline(target) {
  const context = getContext(target.canvas);
  const { width, height } = target.canvas;
  const toX = (index) => (index / times.length) * width;
  context.fillStyle = "#ffc9c9";
  for (const [first, end] of target.lost) context.fillRect(toX(first), 0, Math.max(toX(end - first), 1), height);
  Object.assign(context, { strokeStyle: "#39434f", lineWidth: devicePixelRatio });
  target.confidence.forEach((value, row, values) => {
    const point = [toX(target.start + row + 0.5), height * (0.96 - 0.84 * clamp(value, 0, 1))];
    if (value !== null) context[row && values[row - 1] !== null ? "lineTo" : "moveTo"](...point);
  });
  context.stroke();
  for (const [index, box] of target.keyframes) {
    context.fillStyle = box ? "#1f6feb" : "#000";
    context.fillRect(toX(index + 0.5) - 3, 0, 6, height / 6);
  }
  context.fillStyle = "#1f6feb";
  context.fillRect(toX(frameIndex + 0.5), 0, devicePixelRatio, height);
}

function showFrame(index) {
  frameIndex = byId("frame").value = byId("slider").value = index;
  byId("delete").disabled = !getSelectedTarget()?.keyframes.has(index);
  byId("end").disabled = !getSelectedTarget();
  drawBoxes();
  targets.forEach(drawTimeline);
}

function seek(position) {
  const index = clamp(Math.round(position) || 0, 0, times.length - 1);
  const duration = index + 1 < times.length ? times[index + 1] - times[index] : 0.004;
  video.pause();
  video.currentTime = times[index] + duration / 2; // the middle, so that rounding cannot select a neighbor
  showFrame(index);
}

function followPlayback() {
  if (video.paused) return;
  showFrame(Math.max(times.findLastIndex((time) => time <= video.currentTime), 0));
  requestAnimationFrame(followPlayback);
}

function createFrameList(title, target, entries) {
  const buttons = entries.map(([index, text]) => createElement("button", { onclick: () => select(target, index) }, text));
  return entries.length ? [createElement("div", { className: "bar" }, title, ...buttons)] : [];
}

function createTargetPanel(target, index) {
  const seekToClick = (event) => select(target, (event.offsetX / target.canvas.clientWidth) * times.length - 0.5);
  target.canvas = createElement("canvas", { onclick: seekToClick, title: "Confidence over time; red is lost" });
  const suggestions = target.suggestions.map(([frame, reason]) => [frame, `${frame}: ${reason}`]);
  const keyframes = listKeyframes(target).map(([frame, box]) => [frame, box ? `${frame}` : `${frame} (end)`]);
  const panel = createElement(
    "section",
    { className: target === getSelectedTarget() ? "target selected" : "target" },
    createElement("div", { className: "name", onclick: () => select(target, frameIndex) }, target.name),
    target.canvas,
    ...createFrameList("Look at", target, suggestions),
    ...createFrameList("Keyframes", target, keyframes),
  );
  panel.style.borderColor = getColor(index);
  return panel;
}

function render() {
  byId("targets").replaceChildren(...targets.map(createTargetPanel));
  byId("save").disabled = !listRows().length;
  byId("status").textContent = hasUnsavedChanges ? "Unsaved changes" : "";
  showFrame(frameIndex);
}

function select(target, position) {
  nameInput.value = target.name;
  seek(position);
  render();
}

function suggestName() {
  let number = targets.length + 1;
  while (targets.some((target) => target.name === `target-${number}`)) number++;
  return `target-${number}`;
}

function editKeyframes(edit) {
  nameInput.value = nameInput.value.trim() || suggestName();
  if (!getSelectedTarget()) {
    targets.push({ name: nameInput.value, start: 0, confidence: [], lost: [], suggestions: [], keyframes: new Map() });
  }
  edit(getSelectedTarget().keyframes);
  hasUnsavedChanges = true;
  render();
}

function getPointerPosition(event) {
  const { left, top, width, height } = drawing.getBoundingClientRect();
  const fractions = [(event.clientX - left) / width, (event.clientY - top) / height];
  return fractions.map((fraction, axis) => clamp(fraction * videoSize[axis], 0, pictureSize[axis]));
}

function updateDrag(event) {
  const [[x0, y0], [x1, y1]] = [drag.start, getPointerPosition(event)];
  const box = [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
  drag.box = box.map((value) => Math.round(value * 10) / 10);
  drawBoxes();
}

function formatName(name) {
  const isFormula = /^'*\s*[-=+@]/.test(name); // a spreadsheet would evaluate it
  const text = isFormula ? `'${name}` : name;
  return /[",;\s]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function listRows() {
  return targets
    .filter((target) => [...target.keyframes.values()].some(Boolean))
    .flatMap((target) => listKeyframes(target).map(([frame, box]) => [frame, formatName(target.name), ...(box ?? Array(4))]));
}

function saveKeyframes() {
  const text = [["frame,target,x,y,w,h"], ...listRows()].map((row) => `${row.join(",")}\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  createElement("a", { href, download: "keyframes.csv" }).click();
  hasUnsavedChanges = false;
  render();
}

drawing.onpointerdown = (event) => {
  if (event.button) return;
  seek(frameIndex);
  drawing.setPointerCapture(event.pointerId);
  drag = { start: getPointerPosition(event) };
};
drawing.onpointermove = (event) => drag && updateDrag(event);
drawing.onpointerup = (event) => {
  if (!drag) return;
  updateDrag(event);
  const { box } = drag;
  const minSide = Math.max((MIN_DRAG_PIXELS * videoSize[0]) / drawing.clientWidth, 1);
  drag = null;
  if (Math.min(box[2], box[3]) >= minSide) editKeyframes((keyframes) => keyframes.set(frameIndex, box));
  drawBoxes();
};
video.onplay = () => {
  byId("play").textContent = "Pause";
  followPlayback();
};
video.onpause = () => (byId("play").textContent = "Play");
video.onended = () => showFrame(times.length - 1);
video.onerror = () => (byId("status").textContent = "The video cannot be played: it needs H.264, and overlay.mp4 beside this page");
byId("play").onclick = () => (video.paused ? video.play() : seek(frameIndex));
byId("previous").onclick = () => seek(frameIndex - 1);
byId("next").onclick = () => seek(frameIndex + 1);
byId("frame").onchange = byId("slider").oninput = (event) => seek(event.target.valueAsNumber);
byId("frame").max = byId("slider").max = times.length - 1;
byId("end").onclick = () => editKeyframes((keyframes) => keyframes.set(frameIndex, null));
byId("delete").onclick = () => editKeyframes((keyframes) => keyframes.delete(frameIndex));
byId("save").onclick = saveKeyframes;
byId("new").onclick = () => {
  nameInput.value = suggestName();
  nameInput.select();
  render();
};
nameInput.oninput = window.onresize = render;
document.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && event.target.tagName !== "INPUT") seek(frameIndex + step * (event.shiftKey ? 10 : 1));
};
window.onbeforeunload = (event) => {
  if (hasUnsavedChanges) event.preventDefault();
};

const aspectRatio = (videoSize[0] * data.pixelAspectRatio) / videoSize[1];
Object.assign(byId("stage").style, { aspectRatio, maxWidth: `${60 * aspectRatio}vh` });
nameInput.value = targets[0]?.name ?? suggestName();
render();
