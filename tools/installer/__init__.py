"""The installer.

cli           the command line
first_sync    `setup`: the first sync, then the schedule and the plugin
schedule      installs, shows and removes the schedule
plugin        the same for the plugin and the skill, in each profile
alerts        the same for the Hermes job that sends alerts, and `alerts_job`, which that job runs
schedulers/   Task Scheduler, launchd, systemd, cron and Hermes' own
job           the sync's arguments and variables, and the command that a scheduler runs
health        what the sync's --check says about the places that a schedule uses
record        schedule.json and alerts.json, which say what was installed
kept_copy     the copy of the project that the jobs run, and `follow`, which starts it
enabling      has Hermes switch the plugin on or off
copies        a folder of our files among the user's
store_python  takes the state folder out of a Microsoft Store Python's private place
hermes        chooses profiles, and runs the `hermes` command for one
hermes_jobs   a script of ours in one profile's cron
system        programs, files and the console
"""
