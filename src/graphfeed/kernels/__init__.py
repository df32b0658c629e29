"""Hot loops: arrays in, arrays out. Callers validate arguments; kernels check stored indices."""
