"""Two files a library: NAME.toml says what it promises, and NAME.py asks it.

NAME.py is imported only in the library's own process. It has any of these functions:

    statistic(column, name, epsilon, runs) -> Iterator[float]
    question(data, asked, gift, epsilon) -> Iterator[dict[str, float]]
    sql(data, text, epsilon) -> list[Row]

Each item of an iterator has fresh noise. `runs` says how many will be taken; when it is 1 the
answer is timed, and must come the whole way from the Parquet file.
"""
