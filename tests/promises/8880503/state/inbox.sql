BEGIN TRANSACTION;
CREATE TABLE candidates (id TEXT PRIMARY KEY, state TEXT NOT NULL, data TEXT);
INSERT INTO "candidates" VALUES('p6rif76p','waiting','{"id": "p6rif76p", "text": "No, always use uv instead of pip.", "reason": "said in conversation", "action": "offer", "fields": {}}');
INSERT INTO "candidates" VALUES('7tfqcg4j','waiting','{"id": "7tfqcg4j", "text": "I prefer short commit subjects.", "reason": "a preference, for the team or personal", "action": "offer", "fields": {}}');
INSERT INTO "candidates" VALUES('ymluqdgu','waiting','{"id": "ymluqdgu", "text": "Never use structlog for logging in Python services.", "reason": "conflicts with an entry", "action": "save", "fields": {}}');
INSERT INTO "candidates" VALUES('g3r4aw2v','waiting','{"id": "g3r4aw2v", "text": "Never use pnpm for installs.", "reason": "conflicts with nj6xtbgx", "action": "offer", "fields": {"title": "Installs", "tags": ["held"], "importance": 4, "confidence": 0.95, "kind": "knowledge", "source": "PR 40"}}');
INSERT INTO "candidates" VALUES('pobg6s4w','declined',NULL);
COMMIT;
