"""What aadkit keeps on disk: output folders, single files, array files and the cache."""
