BEGIN TRANSACTION;
CREATE TABLE candidates (id TEXT PRIMARY KEY, state TEXT NOT NULL, data TEXT);
INSERT INTO "candidates" VALUES('pobg6s4w','waiting','{"id": "pobg6s4w", "text": "No, always run migrations inside a transaction.", "reason": "said in conversation", "action": "offer", "fields": {}}');
COMMIT;
