"""Integer kernels for x86 CPUs."""
