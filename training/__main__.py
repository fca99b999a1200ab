from .cli import main

if __name__ == "__main__":  # data loader workers import this file too
    main(prog_name="python -m training")
