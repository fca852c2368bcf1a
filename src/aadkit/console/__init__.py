"""The page of ``aadkit listen``: a thin layer over ``aadkit.Listening``."""
