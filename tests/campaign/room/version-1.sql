-- A dump of a room.sqlite that commit 0208c82 wrote, for the studies of the `campaign` fixture.
PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE assignments (
            reader TEXT, study TEXT, state TEXT NOT NULL, active_at REAL NOT NULL,
            form TEXT NOT NULL, PRIMARY KEY (reader, study));
INSERT INTO "assignments" VALUES('t','=cmd','open',1.79870200525440406794e+09,'{"prefill": "template", "prefilled": {"findings": "Normal heart.", "impression": "No acute cardiopulmonary abnormality."}, "text": {"findings": "Normal heart.", "impression": "No acute cardiopulmonary abnormality."}, "notes": "", "randomised": false, "tab": "", "edit": 0, "replaced": [], "seconds": 0}');
INSERT INTO "assignments" VALUES('a','12345678901234567890','open',1.79870200525509929653e+09,'{"prefill": "draft", "prefilled": {"findings": "There is a nodule [check]. The lungs are clear.", "impression": "Nodule [check]."}, "text": {"findings": "There is a nodule [check]. The lungs are clear.", "impression": "Nodule [check]."}, "notes": "Not assessed: Edema.", "randomised": false, "tab": "", "edit": 0, "replaced": [], "seconds": 0}');
INSERT INTO "assignments" VALUES('b','0012','open',1.79870200525726222987e+09,'{"prefill": "draft", "prefilled": {"findings": "There is a nodule [check]. The lungs are clear.", "impression": "Nodule [check]."}, "text": {"findings": "There is a nodule [check]. The lungs are clear. C\u0153ur normal.", "impression": ""}, "notes": "Not assessed: Edema.", "randomised": false, "tab": "one", "edit": 1, "replaced": [], "seconds": 9}');
INSERT INTO "assignments" VALUES('c','007','returned',1.79870200527073478696e+09,'{"prefill": "draft", "prefilled": {"findings": "There is a nodule [check]. The lungs are clear.", "impression": "Nodule [check]."}, "text": {"findings": "Typed later.", "impression": ""}, "notes": "Not assessed: Edema.", "randomised": false, "tab": "two", "edit": 1, "replaced": [{"findings": "There is a nodule [check]. The lungs are clear.", "impression": "Nodule [check]."}, {"findings": "Typed first.", "impression": ""}], "seconds": 0}');
INSERT INTO "assignments" VALUES('d','3-4','skipped',1.79870200527465558051e+09,'{"prefill": "draft", "prefilled": {"findings": "There is a nodule [check]. The lungs are clear.", "impression": "Nodule [check]."}, "text": {"findings": "There is a nodule [check]. The lungs are clear.", "impression": "Nodule [check]."}, "notes": "Not assessed: Edema.", "randomised": false, "tab": "", "edit": 0, "replaced": [], "seconds": 0}');
CREATE TABLE entries (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "entries" VALUES('options','{"drafts": "all", "weak_drafts": false, "twice_percent": 10, "idle_minutes": 30, "identifiers": true, "normal_findings": "Normal heart.", "normal_impression": "No acute cardiopulmonary abnormality."}');
INSERT INTO "entries" VALUES('batch wanted','2');
INSERT INTO "entries" VALUES('model wanted','true');
INSERT INTO "entries" VALUES('progress','{"doing": "Picking", "error": "", "advice": "x", "reason": ""}');
CREATE TABLE people (
            key TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, revoked INTEGER NOT NULL DEFAULT 0);
INSERT INTO "people" VALUES('aa','lead',0);
INSERT INTO "people" VALUES('bb','a',0);
CREATE TABLE sheets (study TEXT PRIMARY KEY, reader TEXT NOT NULL);
INSERT INTO "sheets" VALUES('007','e');
CREATE TABLE tokens (
            hash TEXT PRIMARY KEY, person TEXT NOT NULL, kind TEXT NOT NULL, expires REAL);
INSERT INTO "tokens" VALUES('77397eac29d6fa481b20083bc1a9f7fd40e703503bd7312203d55f888c81b072','aa','link',NULL);
INSERT INTO "tokens" VALUES('1f6076e3a47ba1ded08025ffe06e57af217c14f9407f33fba50f99b1c7019387','bb','link',NULL);
CREATE INDEX assignments_by_state ON assignments (state);
COMMIT;
