"""The installer.

cli          the command line
schedule     installs, shows and removes the schedule, across all the schedulers
job          the command that a scheduler runs
record       schedule.json, which says what was scheduled and when
scheduler    what each scheduler offers; schtasks, launchd, systemd, cron and hermes_cron implement it
plugin       installs, shows and removes the plugin and the skill, across all the profiles
copies       a folder of our files among the user's
hermes       chooses profiles, and runs the `hermes` command for one
system       programs, files and the console
"""
