-- The version of the redactor that the stored text was last masked with.
CREATE TABLE redaction (version INTEGER NOT NULL);

-- The service tier that the provider was asked for.
ALTER TABLE answers ADD tier TEXT;
