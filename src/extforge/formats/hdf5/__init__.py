"""HDF5 files by the USQCD conventions, and the archive of a store in one."""
