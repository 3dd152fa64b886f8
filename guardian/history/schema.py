"""The file's format. docs/history.md describes it, and tests/history keeps a sample of each version."""

APPLICATION_ID = int.from_bytes(b"GRDN")
VERSION = 1

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};

CREATE TABLE clusters (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, addresses TEXT NOT NULL, kafka_id TEXT, turn INTEGER NOT NULL
);
CREATE TABLE series (
    id INTEGER PRIMARY KEY AUTOINCREMENT, cluster INTEGER NOT NULL, measure TEXT NOT NULL,
    name TEXT NOT NULL, layout TEXT NOT NULL, used REAL NOT NULL,
    UNIQUE (cluster, measure, name, layout)
);
CREATE TABLE frames (
    id INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, measure TEXT NOT NULL, step INTEGER NOT NULL,
    since REAL NOT NULL, time REAL NOT NULL, merged INTEGER NOT NULL
);
CREATE INDEX frames_by_time ON frames (cluster, measure, step, time, since);
CREATE INDEX frames_to_merge ON frames (step) WHERE NOT merged;

CREATE TABLE group_points (
    frame INTEGER, series INTEGER,
    lag INTEGER, age INTEGER, max_age INTEGER, produce_rate INTEGER, drain_rate INTEGER, verdict INTEGER,
    PRIMARY KEY (frame, series)
) WITHOUT ROWID;
CREATE TABLE partition_points (
    frame INTEGER, series INTEGER, lags BLOB,
    PRIMARY KEY (frame, series)
) WITHOUT ROWID;
CREATE TABLE throttle_points (
    frame INTEGER, series INTEGER, budget INTEGER, demand INTEGER, admitted INTEGER, uncontrolled INTEGER,
    PRIMARY KEY (frame, series)
) WITHOUT ROWID;

CREATE TABLE events (
    id INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
    group_name TEXT, topic TEXT, old, new, text TEXT NOT NULL
);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_kind ON events (kind);
COMMIT;
"""
