"""The installer.

cli          the command line
schedule     `schedule`, `status` and `uninstall`, across all the schedulers
job          the command that a scheduler runs
record       schedule.json, which says what was scheduled and when
scheduler    what each scheduler offers; schtasks, launchd, systemd, cron and hermes_cron implement it
hermes       runs the `hermes` command for a profile
system       programs, files and the console
"""
