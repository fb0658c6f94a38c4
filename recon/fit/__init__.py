"""The fits of a kernel to a spectrum, and the verdict on them."""
