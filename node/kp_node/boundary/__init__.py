"""Everything that can leave the organisation, and the only outbound sockets (promise 3).

To audit it, read in this order:

1. What may leave: `messages` (the closed list), `conditions`, `hosting` and `gate`.
2. What it costs: `accounting` and `budget`; the noise is in `learning.noise` and `learning.patterns`.
   When it leaves: `pacing`, and `preparation`, which keeps traces out of an offer's way.
3. How it is recorded: `ledger`, `anchor`, `pause` and `witness`.
4. Who builds the messages: `participant` (cycles), `outbox` (the pool), `enrolment`, `credentials`, `sync`.
5. The sockets, each behind `Gate.release`: `flower`, `rpc` and `language_models`, through `proxy`.

Two modules open a socket and send no message of ours: `probe` (a counted TLS handshake, for `doctor`)
and `encoder_download` (for `init`, before there is a ledger).
"""
