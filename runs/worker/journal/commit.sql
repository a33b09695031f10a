-- One commit for each of many runs: close finished steps, settle their money, and open the next steps.
-- It writes all of them or, if a lease, a stop flag, an inbox change or a wallet conflicts, nothing.
-- One statement, so that a frozen worker holds no locks. Postgres spends most of its time setting the
-- statement up, so every clause costs. The runs and wallets come in id order, and are locked in that order.
WITH leased AS MATERIALIZED (
    SELECT * FROM json_to_recordset($2) AS batch (
        run bigint, epoch int, old_count int, new_count int, checks_stop boolean, seen_version int,
        events int, last_step int, cards int,
        cost numeric, assumed numeric, synthesis_held numeric,
        unpriced_calls int, input_tokens bigint, output_tokens bigint
    ), LATERAL (
        SELECT seq FROM runs_run run WHERE id = batch.run AND run.epoch = batch.epoch AND commit_count = old_count
            AND NOT (checks_stop AND stop_reason != '') AND (inbox_version > seen_version) IS NOT TRUE
        FOR NO KEY UPDATE
    ) locked
),
funded AS MATERIALIZED (
    SELECT wallet, spent, assumed, held, synthesis_held FROM json_to_recordset($4) AS charge (
        wallet bigint, spent numeric, assumed numeric, held numeric, synthesis_held numeric, need numeric
    ), LATERAL (
        SELECT FROM accounts_wallet WHERE id = wallet AND (need > limit_usd - spent_usd - held_usd) IS NOT TRUE
        FOR NO KEY UPDATE
    ) locked
    WHERE (SELECT count(*) FROM leased) = cardinality($1::bigint[])  -- So every run is locked before any wallet.
),
outcome AS MATERIALIZED (
    SELECT (SELECT count(*) FROM leased) + count(*) = cardinality($1) + cardinality($3::bigint[]) AS clear FROM funded
),
-- An upsert, because a prepared UPDATE that was planned on an empty table goes on scanning it.
steps AS (
    INSERT INTO agent_steps (
        run_id, stage_id, number, attempt, position, index, kind, name, status, input, output, summary,
        started_at, seconds, input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens,
        reserved_usd, cost_usd, assumed_usd, card, planned_by, run_cost_usd, run_unpriced_calls, emoji
    )
    SELECT * FROM json_to_recordset($5) AS step (
        run_id bigint, stage_id bigint, number int, attempt smallint, position int, index int, kind text, name text,
        status text, input json, output json, summary text, started_at timestamptz, seconds float8,
        input_tokens int, output_tokens int, cached_tokens int, cache_write_tokens int, reasoning_tokens int,
        reserved_usd numeric, cost_usd numeric, assumed_usd numeric, card int, planned_by int, run_cost_usd numeric,
        run_unpriced_calls int, emoji text
    )
    WHERE (TABLE outcome)
    ON CONFLICT (run_id, number) DO UPDATE SET
        status = excluded.status, output = excluded.output, summary = excluded.summary,
        input = coalesce(excluded.input, agent_steps.input), started_at = excluded.started_at,
        seconds = excluded.seconds, cost_usd = excluded.cost_usd, assumed_usd = excluded.assumed_usd,
        input_tokens = excluded.input_tokens, output_tokens = excluded.output_tokens,
        cached_tokens = excluded.cached_tokens, cache_write_tokens = excluded.cache_write_tokens,
        reasoning_tokens = excluded.reasoning_tokens
),
events AS (
    INSERT INTO runs_event (run_id, seq, stage_id, kind, text, closed, opened)
    SELECT run, seq + offset_, stage, kind, text, closed, opened FROM json_to_recordset($6) AS event (
        run bigint, offset_ int, stage bigint, kind text, text text, closed int, opened int
    )
    JOIN leased USING (run) WHERE (TABLE outcome)
),
-- {artifacts}
runs AS (
    UPDATE runs_run run SET
        commit_count = new_count, seq = run.seq + events, last_step = leased.last_step, cards = leased.cards,
        cost_usd = cost_usd + cost, assumed_usd = assumed_usd + assumed, synthesis_held_usd = synthesis_held,
        unpriced_calls = run.unpriced_calls + leased.unpriced_calls,
        input_tokens = run.input_tokens + leased.input_tokens, output_tokens = run.output_tokens + leased.output_tokens
    FROM leased WHERE id = leased.run AND id = ANY($1) AND (TABLE outcome)
),
charges AS (
    UPDATE accounts_wallet SET
        spent_usd = spent_usd + spent, assumed_usd = assumed_usd + assumed,
        held_usd = held_usd + held, synthesis_held_usd = synthesis_held_usd + synthesis_held
    FROM funded WHERE id = wallet AND id = ANY($3) AND (TABLE outcome)
)
TABLE outcome
