# The demo's policy, as the edits that its sample people made, oldest first. A step with a note is published.
# Roles, scenes and tools are written as in a config file; a step adds to what the steps before it set.

- by: sample-ada
  note: Connect the sample tracker as it comes
  roles:
    reader:
      description: Looks things up and changes nothing.
      allow: ["*:read"]
    contributor:
      description: Files, edits and closes tasks, but deletes nothing.
      allow: ["*:read", "*:write"]
    lead:
      description: Everything, expenses and deletions included.
      allow: ["*"]
  teams:
    delivery:
      description: Sample team. Plans and builds, and runs the tracker.
      upstreams: [tracker]
      roles: [contributor, lead]
      shares: [{tools: ["tracker:read"], teams: ["*"]}]
      budget: {cost: 200, per: month}
  tools:
    tracker/add_comment: {effect: write, open_world: false}
    tracker/debug_dump: {effect: read, max_result_tokens: 2000}

- by: sample-ben
  note: Fill in the workspace and the actor, so that agents need not
  tools:
    tracker/*:
      parameters:
        workspace: {value: main}
    tracker/add_comment: &acts_for_the_caller
      parameters:
        actor: {from_caller: name}
    tracker/close_task: *acts_for_the_caller
    tracker/log_expense: *acts_for_the_caller
    tracker/save_draft: *acts_for_the_caller
    tracker/submit_task: *acts_for_the_caller
    tracker/update_task: *acts_for_the_caller

- by: sample-ben
  note: Cut the boilerplate, and tell the look-alikes apart
  tools:
    tracker/list_tasks:
      description: Lists tasks, last updated first.
      caveats: [updatedAt moves with every comment; it is not when the task was closed.]
      examples: [what is still open in the website project]
      max_result_tokens: 6000
    tracker/search_tasks:
      description: Finds tasks whose title or body contains the query.
      examples: [is there a ticket about the checkout]
    tracker/submit_task:
      name: tracker_create_task
      description: Creates an open task that the team sees at once.
      confused_with: [tracker/save_draft]
      examples: [file a bug about the sign-up form]
    tracker/save_draft:
      description: Creates a draft task that stays off the board.
      use_when: The user wants to finish writing it later.
    tracker/update_task:
      description: Changes the given fields of an existing task.
    tracker/close_task:
      description: Marks a task as done, and keeps its history.
      idempotent: true
    tracker/delete_task:
      description: Deletes one task and its history for good.
      avoid_when: The work is done; close the task instead.
      confused_with: [tracker/close_task]

- by: sample-ada
  note: Keep expenses and clean-ups to leads, and hide the debug dump
  scenes:
    weekly-report:
      description: Only what it takes to write up a week's work.
      tools: [tracker/list_projects, tracker/list_tasks, "tracker/get_*"]
  tools:
    tracker/debug_dump: {hidden: true}
    tracker/list_expenses: {permission: "expenses:view"}
    tracker/log_expense: {permission: "expenses:book"}
    tracker/preview_bulk_delete: {permission: "tasks:clean-up"}

- by: sample-ada
  note: Preview deletions for their reviewers, send large expenses to finance, and put a price on searching
  tools:
    tracker/search_tasks: {cost: "0.02"}
    tracker/delete_task: {dry_run: {argument: dry_run}}
    tracker/bulk_delete_tasks: {dry_run: {tool: tracker/preview_bulk_delete}}
    tracker/log_expense:
      confirm: {when: [{argument: amount, above: 1000}], reviewers: finance, approvals: 2}
