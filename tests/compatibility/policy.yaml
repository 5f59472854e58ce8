# The sample installation's policy. It uses every section, and as many keys as can stand together.
version: 1
upstreams:
  notes:
    url: http://127.0.0.1:28471/mcp
    transport: http
    headers: {Authorization: "Bearer ${NOTES_TOKEN}"}
    signed_caller: true
    timeout: 20
    resources: true
    prompts: ["sum*"]
    relay: [logging, elicitation]
  local:
    command: [sample-stdio-server]
    env: {LOCAL_TOKEN: "${LOCAL_TOKEN}"}
    cwd: /
    prefix: ""
    capture: false
    isolated: true
    max_isolated: 3
    idle_timeout: 60
  pets:
    openapi: http://127.0.0.1:28471/openapi.json
    base_url: http://127.0.0.1:28471/v1
    auth: {api_key: "${PETS_KEY}"}
  own:
    url: http://127.0.0.1:28471/own
    credential: personal_token
    token_header: X-Own-Token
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
  notes/echo:
    name: say_back
    title: Say it back
    description: "Returns its text: naïve, 漢字 and \"quotes\" alike."
    use_when: A connection needs checking.
    avoid_when: The text should be kept.
    caveats: [Nothing is saved.]
    confused_with: [notes/write_note]
    examples: [are you there]
    tags: [checks]
    idempotent: true
    open_world: false
    cost: 0.02
    budget: {calls: 500, per: day, shared: true, warn_at: 0.5}
    polled: false
    max_result_tokens: 2000
    waive: {thin_description: It is a sample.}
    parameters:
      text: {description: Any text.}
  notes/write_note:
    effect: write
    confirm:
      roles: [lead]
      when:
        - {argument: size, above: 1000}
        - {argument: size, below: 1}
        - {argument: colour, one_of: [red]}
        - {argument: colour, not_one_of: [red, blue]}
        - {argument: path, outside: [/notes]}
      reviewers: finance
      approvals: 2
    parameters:
      workspace: {value: main}
      author: {from_caller: name}
  notes/delete_note:
    permission: "notes:purge"
    dry_run: {argument: dry_run}
  notes/search_notes:
    rows: notes
    pages: {page: page, first_page: 1, size: limit, per_page: 50, max_pages: 3}
    expand:
      - {tool: notes/get_note, join: {id: id}, fields: {owner: owner}, max_rows: 40}
    filters:
      owner: {field: owner, match: person, description: Who wrote it.}
    select: [id, title]
    viewer: true
  pets/deletePet: {hidden: true}
  pets/putPet: {dry_run: {tool: pets/getPet}}
roles:
  reader:
    description: Looks things up.
    allow: ["*:read"]
    deny: ["own/*"]
    max_tools: 40
    max_tokens: 20000
    budget:
      - {calls: 1000, reads: 900, writes: 10, external_calls: 800, per: hour}
      - {result_tokens: 1000000, model_tokens: 1000000, cost: 25, per: month}
    loops: {repeat: {mode: warn, after: 3}, error: enforce, runaway: "off", ping_pong: warn, reclarify: warn}
  lead:
    allow: ["*"]
  searcher:
    allow: ["*:read"]
    discovery: search
    pinned: [notes/echo]
  worker:
    allow: ["notes:read"]
    require_run: true
    run_profile: careful
    run_tools: true
scenes:
  browsing:
    description: Only what it takes to read notes.
    tools: ["notes/list_*", notes/get_note]
    max_tools: 5
    max_tokens: 5000
agents:
  sample-frugal:
    budget: {calls: 2, per: month}
profiles:
  careful:
    description: Asks a person when it goes in circles.
    limits: {calls: 40, cost: 1, seconds: 86400, depth: 3, forks: 5, handoffs: 20, clarifications: 1}
    ceilings: {calls: 100}
    checkpoint_every: 30
    loops: {repeat: enforce}
    on_trip: escalate
    fallback: {answer: unknown}
    defaults: {region: north}
    answer_within: 86400
    on_unanswered: fallback
actions:
  message:
    description: A plain message.
    params: {type: object, properties: {text: {type: string}}, required: [text]}
  checked:
    validator: http://127.0.0.1:28471/validate
glossary:
  SLA: {meaning: Service level agreement}
safeguards:
  publishing: {second_person: true}
