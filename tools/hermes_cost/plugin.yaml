name: hermes-cost
version: 2.1.0
description: "/cost, /aux, `hermes cost` and a Costs tab: what each session, profile, model, provider and cron job cost"
provides_hooks:
  - post_api_request
  - api_request_error
  - post_auxiliary_call
  - pre_gateway_dispatch
