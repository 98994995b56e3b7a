"""``python -m whybox`` is the ``whybox`` command."""

from whybox.cli import main

if __name__ == "__main__":
    main()
