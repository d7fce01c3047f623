PRAGMA application_id = 1685091185;
PRAGMA user_version = 2;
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
        rho TEXT NOT NULL,  -- exact fractions: the sums over all entries
        delta TEXT NOT NULL,
        conversion TEXT NOT NULL  -- the δ at which ρ is turned into ε
    );
INSERT INTO "spent" VALUES('zcdp',0,'0','0','1/20000');
COMMIT;
