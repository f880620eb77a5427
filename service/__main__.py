"""Where the `generules` command starts."""

import gc


def start() -> None:
    # Importing and reading make many objects and free few, so frequent collections only cost time.
    gc.set_threshold(100_000)
    from generules.service.cli import main

    try:
        main()
    finally:
        gc.freeze()  # Nor does the exit need one.


if __name__ == "__main__":
    start()
