"""Entry point for ``python -m aadkit``."""

from aadkit.cli import main

if __name__ == "__main__":
    main()
