name: hermes-cost
version: 2.0.0
description: "/cost and /aux: what this session, each profile, model, task and cron job cost"
