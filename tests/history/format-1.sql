-- A history of format 1, as its first release wrote it. Do not change it.
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = 1196573774;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE clusters (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, addresses TEXT NOT NULL, kafka_id TEXT, turn INTEGER NOT NULL
);
INSERT INTO "clusters" VALUES(1,'','kafka:9092','a',1);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
    group_name TEXT, topic TEXT, old, new, text TEXT NOT NULL
);
INSERT INTO "events" VALUES(1,1,1800000002.0,'watcher',NULL,NULL,NULL,NULL,'The watcher started.');
INSERT INTO "events" VALUES(2,1,1800000002.0,'verdict','g',NULL,NULL,'stalled','Stalled. Why.');
CREATE TABLE frames (
    id INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, measure TEXT NOT NULL, step INTEGER NOT NULL,
    since REAL NOT NULL, time REAL NOT NULL, merged INTEGER NOT NULL
);
INSERT INTO "frames" VALUES(1,1,'group',0,1800000002.0,1800000002.0,1);
INSERT INTO "frames" VALUES(2,1,'partition',0,1800000002.0,1800000002.0,1);
INSERT INTO "frames" VALUES(3,1,'throttle',0,1800000002.0,1800000002.0,1);
INSERT INTO "frames" VALUES(4,1,'group',10,1800000002.0,1800000002.0,0);
INSERT INTO "frames" VALUES(5,1,'partition',10,1800000002.0,1800000002.0,0);
INSERT INTO "frames" VALUES(6,1,'throttle',10,1800000002.0,1800000002.0,0);
CREATE TABLE group_points (
    frame INTEGER, series INTEGER,
    lag INTEGER, age INTEGER, max_age INTEGER, produce_rate INTEGER, drain_rate INTEGER, verdict INTEGER,
    PRIMARY KEY (frame, series)
) WITHOUT ROWID;
INSERT INTO "group_points" VALUES(1,1,1200,1500,NULL,NULL,40000,1);
INSERT INTO "group_points" VALUES(4,1,1200,1500,NULL,NULL,40000,1);
CREATE TABLE partition_points (
    frame INTEGER, series INTEGER, lags BLOB,
    PRIMARY KEY (frame, series)
) WITHOUT ROWID;
INSERT INTO "partition_points" VALUES(2,2,X'013D00');
INSERT INTO "partition_points" VALUES(5,2,X'013D00');
CREATE TABLE series (
    id INTEGER PRIMARY KEY AUTOINCREMENT, cluster INTEGER NOT NULL, measure TEXT NOT NULL,
    name TEXT NOT NULL, layout TEXT NOT NULL, used REAL NOT NULL,
    UNIQUE (cluster, measure, name, layout)
);
INSERT INTO "series" VALUES(1,1,'group','g','',1800000002.0);
INSERT INTO "series" VALUES(2,1,'partition','g','[["t", 3]]',1800000002.0);
INSERT INTO "series" VALUES(3,1,'throttle','t','',1800000002.0);
CREATE TABLE throttle_points (
    frame INTEGER, series INTEGER, budget INTEGER, demand INTEGER, admitted INTEGER, uncontrolled INTEGER,
    PRIMARY KEY (frame, series)
) WITHOUT ROWID;
INSERT INTO "throttle_points" VALUES(3,3,300000,900000,300000,0);
INSERT INTO "throttle_points" VALUES(6,3,300000,900000,300000,0);
CREATE INDEX frames_by_time ON frames (cluster, measure, step, time, since);
CREATE INDEX frames_to_merge ON frames (step) WHERE NOT merged;
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_kind ON events (kind);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('series',3);
COMMIT;
