PRAGMA application_id = 1685091185;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE answers (id INTEGER PRIMARY KEY REFERENCES entries, answer TEXT NOT NULL);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    query TEXT NOT NULL,
    parameters TEXT NOT NULL,  -- JSON
    epsilon REAL NOT NULL,
    delta REAL NOT NULL
);
CREATE TABLE spent (
        accounting TEXT NOT NULL,
        entries INTEGER NOT NULL,
        epsilon TEXT NOT NULL,  -- exact fractions: the sums over all entries
        delta TEXT NOT NULL
    );
INSERT INTO "spent" VALUES('basic',0,'0','0');
COMMIT;
