"""Labels objects in a user's own video: tracking from keyframes, the review page, and exports for other tools."""
