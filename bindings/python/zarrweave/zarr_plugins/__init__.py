"""What plugs into zarr-python: a store, a `bytes` codec and a codec pipeline."""
