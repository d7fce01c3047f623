PRAGMA application_id = 1685091185;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE answers (id INTEGER PRIMARY KEY REFERENCES entries, answer TEXT NOT NULL);
INSERT INTO "answers" VALUES(1,'{"columns":[["day","VARCHAR"],["total","VARCHAR"]],"rows":[["2025-01-31",{"decimal":"1.50"}]],"intervals":[[null,[{"decimal":"1.25"},{"decimal":"1.75"}]]],"notes":["a note"],"typed":"{\"rows\":[[{\"date\":\"2025-01-31\"},{\"decimal\":\"1.50\"}]],\"intervals\":[[null,[{\"decimal\":\"1.25\"},{\"decimal\":\"1.75\"}]]]}"}');
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    query TEXT NOT NULL,
    parameters TEXT NOT NULL,  -- JSON
    epsilon REAL NOT NULL,
    delta REAL NOT NULL
);
INSERT INTO "entries" VALUES(1,'2026-12-30T04:50:18+00:00','SELECT ?, ?','["\u00e9''", {"decimal": "0.5"}]',0.3,0.0);
INSERT INTO "entries" VALUES(2,'2026-12-30T04:50:18+00:00','SELECT ''never answered''','[]',0.1,1.0e-06);
CREATE TABLE spent (
        accounting TEXT NOT NULL,
        entries INTEGER NOT NULL,
        rho TEXT NOT NULL,  -- exact fractions: the sums over all entries
        delta TEXT NOT NULL,
        conversion TEXT NOT NULL  -- the δ at which ρ is turned into ε
    );
INSERT INTO "spent" VALUES('zcdp',2,'1/20','1/1000000','1/20000');
CREATE TABLE spent_copy (totals TEXT NOT NULL);
INSERT INTO "spent_copy" VALUES('["zcdp", 2, "1/20", "1/1000000", "1/20000"]');
COMMIT;
