version: 1
upstreams:
  archive:
    catalog: archive.json
  local:
    command: [sample-stdio-server]
    env:
      LOCAL_TOKEN: ${LOCAL_TOKEN}
    cwd: /
    prefix: ''
    capture: false
    isolated: true
    max_isolated: 3
    idle_timeout: 60.0
  notes:
    url: http://127.0.0.1:28471/mcp
    transport: http
    headers:
      Authorization: Bearer ${NOTES_TOKEN}
    signed_caller: true
    timeout: 20.0
    resources: ['true']
    prompts: [sum*]
    relay: [logging, elicitation]
  own:
    url: http://127.0.0.1:28471/own
    credential: personal_token
    token_header: X-Own-Token
  pets:
    openapi: http://127.0.0.1:28471/openapi.json
    base_url: http://127.0.0.1:28471/v1
    auth:
      api_key: ${PETS_KEY}
  service:
    url: http://127.0.0.1:28471/service
    credential: client_credentials
    oauth:
      token_url: http://127.0.0.1:28471/token
      client_id: sample-client
      client_secret: ${SERVICE_SECRET}
      scope: notes
      resource: http://127.0.0.1:28471/service
tools:
  archive/find_old:
    effect: read
  notes/delete_note:
    permission: notes:purge
    dry_run:
      argument: dry_run
  notes/echo:
    name: say_back
    title: Say it back
    tags: [checks]
    description: 'Returns its text: naïve, 漢字 and "quotes" alike.'
    use_when: A connection needs checking.
    avoid_when: The text should be kept.
    confused_with: [notes/write_note]
    caveats: [Nothing is saved.]
    examples: [are you there]
    idempotent: true
    open_world: false
    cost: '0.02'
    budget:
      calls: 500
      per: day
      shared: true
      warn_at: 0.5
    polled: false
    max_result_tokens: 2000
    parameters:
      text:
        description: Any text.
    waive:
      thin_description: It is a sample.
  notes/search_notes:
    rows: notes
    pages:
      page: page
      size: limit
      per_page: 50
      max_pages: 3
    expand:
    - tool: notes/get_note
      join:
        id: id
      fields:
        owner: owner
      max_rows: 40
    filters:
      owner:
        field: owner
        match: person
        description: Who wrote it.
    select: [id, title]
    viewer: true
  notes/write_note:
    effect: write
    confirm:
      roles: [lead]
      when:
      - argument: size
        above: 1000
      - argument: size
        below: 1
      - argument: colour
        one_of: [red]
      - argument: colour
        not_one_of: [red, blue]
      - argument: path
        outside: [/notes]
      reviewers: finance
      approvals: 2
    parameters:
      author:
        from_caller: name
      workspace:
        value: main
  pets/deletePet:
    hidden: true
  pets/putPet:
    dry_run:
      tool: pets/getPet
roles:
  lead:
    allow: ['*']
  reader:
    description: Looks things up.
    allow: ['*:read']
    deny: [own/*]
    max_tools: 40
    max_tokens: 20000
    budget:
    - calls: 1000
      reads: 900
      writes: 10
      external_calls: 800
      per: hour
    - result_tokens: 1000000
      model_tokens: 1000000
      cost: '25'
      per: month
    loops:
      repeat:
        mode: warn
        after: 3
      error:
        mode: enforce
      runaway:
        mode: 'off'
      ping_pong:
        mode: warn
      reclarify:
        mode: warn
  searcher:
    allow: ['*:read']
    discovery: search
    pinned: [notes/echo]
  worker:
    allow: ['notes:read']
    require_run: true
    run_profile: careful
    run_tools: true
scenes:
  browsing:
    description: Only what it takes to read notes.
    tools: [notes/list_*, notes/get_note]
    max_tools: 5
    max_tokens: 5000
agents:
  sample-frugal:
    budget:
      calls: 2
      per: month
profiles:
  careful:
    description: Asks a person when it goes in circles.
    limits:
      calls: 40
      cost: '1'
      seconds: 86400
      depth: 3
      forks: 5
      handoffs: 20
      clarifications: 1
    ceilings:
      calls: 100
    checkpoint_every: 30
    loops:
      repeat:
        mode: enforce
    on_trip: escalate
    fallback:
      answer: unknown
    defaults:
      region: north
    answer_within: 86400
    on_unanswered: fallback
actions:
  checked:
    validator: http://127.0.0.1:28471/validate
  message:
    description: A plain message.
    params:
      type: object
      properties:
        text:
          type: string
      required: [text]
glossary:
  SLA:
    meaning: Service level agreement
safeguards:
  publishing:
    second_person: true
