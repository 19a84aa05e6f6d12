"""Everything that can leave the organisation, and the only outbound sockets (promise 3).

Read in this order: `messages` (the closed list), `gate`, `accounting`, `budget`, `ledger`, `participant`,
and then the transports, `flower`, `rpc` and `language_models`.
`encoder_download` is the one exception to the gate.
"""
