"""The processes that read, detect and write: on this machine's cores, on its GPUs, and on a cluster."""
