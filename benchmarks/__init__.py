"""Speed against peers and against the hardware, as ratios within one run. See docs/speed.md."""
