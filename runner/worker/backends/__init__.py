"""Local and Dask execution backends."""
