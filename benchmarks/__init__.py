"""Speed and memory, side by side with other programs. See docs/performance.md."""
