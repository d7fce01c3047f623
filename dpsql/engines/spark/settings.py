"""The settings that meaning and safety rest on. They are set in dpsql's own session alone."""

from collections.abc import Iterable

FIXED = {
    f"spark.sql.{key}": value
    for key, value in {
        # Nothing fails on a value, and decimals keep their places or are NULL.
        "ansi.enabled": "false",
        "decimalOperations.allowPrecisionLoss": "false",
        "legacy.decimal.retainFractionDigitsOnTruncate": "true",
        "codegen.fallback": "true",
        # Whether a later stage is compiled and run must not tell whether an earlier one had rows.
        "adaptive.optimizer.excludedRules": (
            "org.apache.spark.sql.execution.adaptive.AQEPropagateEmptyRelation"
        ),
        # SQL means what the dialect takes it to mean.
        "variable.substitute": "false",
        "parser.quotedRegexColumnNames": "false",
        "groupByOrdinal": "false",
        "orderByOrdinal": "false",
        "crossJoin.enabled": "true",
        "session.timeZone": "UTC",
        "timestampType": "TIMESTAMP_LTZ",
        "datetime.java8API.enabled": "true",
        "icu.caseMappings.enabled": "true",
        "preserveCharVarcharTypeInfo": "false",
        # No row is dropped unseen, and none decides a type or makes the reader fail.
        "files.ignoreCorruptFiles": "false",
        "files.ignoreMissingFiles": "false",
        "files.ignoreInvalidPartitionPaths": "false",
        "sources.partitionColumnTypeInference.enabled": "false",
        "parquet.datetimeRebaseModeInRead": "CORRECTED",
        "parquet.int96RebaseModeInRead": "CORRECTED",
        "parquet.int96TimestampConversion": "false",
        "avro.datetimeRebaseModeInRead": "CORRECTED",
        "parquet.aggregatePushdown": "false",
        "orc.aggregatePushdown": "false",
        # A filter must not lead to a Bloom filter or an index, which no check has read.
        "parquet.filterPushdown": "false",
        "orc.filterPushdown": "false",
        # If a task that is run again gives other rows, so are all the tasks that read it.
        "shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "true",
        # These would gather rows or keys on the driver. Public tables are broadcast by a hint.
        "autoBroadcastJoinThreshold": "-1",
        "adaptive.autoBroadcastJoinThreshold": "-1",
        "optimizeNullAwareAntiJoin": "false",
        "optimizer.runtime.bloomFilter.enabled": "false",
        "optimizer.dynamicPartitionPruning.reuseBroadcastOnly": "true",
    }.items()
}

_OLDER = ("spark.sql.legacy.", "spark.sql.parser.escapedStringLiterals")
_OF_READERS = ("parquet", "avro", "csv", "json", "timeParserPolicy")


def legacy(keys: Iterable[str]) -> list[str]:
    """Those that bring back an older meaning of SQL, and not only a way to read files."""
    return [key for key in keys if key.startswith(_OLDER) and key.split(".")[3] not in _OF_READERS]
