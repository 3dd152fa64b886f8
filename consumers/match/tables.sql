SELECT pg_advisory_xact_lock(hashtext('match tables'));  -- replicas may start together

CREATE TABLE IF NOT EXISTS matches (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    available_slots integer NOT NULL DEFAULT 20 CHECK (available_slots >= 0)
);
CREATE TABLE IF NOT EXISTS seats (
    match bigint REFERENCES matches,
    player text,
    PRIMARY KEY (match, player)
);
CREATE TABLE IF NOT EXISTS outbox (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    kind text NOT NULL,
    match bigint NOT NULL,
    player text NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);

-- Each consumer stores an event's id together with its effect, so a second delivery changes nothing.
CREATE TABLE IF NOT EXISTS notified (
    event uuid PRIMARY KEY,
    delay interval NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE IF NOT EXISTS ranked (event uuid PRIMARY KEY);
CREATE TABLE IF NOT EXISTS ranking (player text PRIMARY KEY, points bigint NOT NULL);
CREATE TABLE IF NOT EXISTS counted (event uuid PRIMARY KEY);
CREATE TABLE IF NOT EXISTS activity (
    minute timestamptz,
    kind text,
    events bigint NOT NULL,
    PRIMARY KEY (minute, kind)
);
