"""Reading and writing users' files: tables, recordings, sound and the manifest."""
