import sys

try:
    from benchmarks.cli import main
except ModuleNotFoundError as error:
    sys.exit(f"The benchmark needs {error.name}. Run make bench-quick, or pip install '.[bench]'.")

sys.exit(main(sys.argv[1:]))
