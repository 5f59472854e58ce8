# The policy that the examples run under. See docs/runs.md.
version: 1
upstreams:
  tracker:
    command: [python, -m, console.sample.tracker, --data, sample-tracker.sqlite3]
tools:
  tracker/list_projects: &in_the_main_workspace
    parameters:
      workspace: {value: main}
  tracker/list_tasks: *in_the_main_workspace
  tracker/search_tasks: *in_the_main_workspace
roles:
  reporter:
    allow: ["*:read"]
profiles:
  ask-a-person:
    limits: {seconds: 300, calls: 40, handoffs: 30, forks: 10, clarifications: 3, cost: 0.50}
    on_trip: escalate
    answer_within: 900
actions:
  message:
    params:
      type: object
      properties:
        text: {type: string}
      required: [text]
