from types import SimpleNamespace

from jaxtrack.runtime import progress


def test_remaining_time_is_shown_when_updates_are_minutes_apart(monkeypatch, capsys):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr("rich.console.monotonic", clock.monotonic)
    with progress.open_progress_bar("training", 100) as advance:
        for _ in range(2):
            clock.now += 120
            advance(25)
    assert "50/100 0:04:00" in capsys.readouterr().err
