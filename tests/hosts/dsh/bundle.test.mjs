// The plugin's host half under plain Node. test_bundle.py runs this beside a copy of the bundle.

import assert from 'node:assert/strict'
import { createHmac } from 'node:crypto'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import test from 'node:test'
import { format } from 'node:util'

import { WebError } from '@deepseek-ai/dsh-web'

import { apply } from './bundle/index.js'

const REQUEST = { query: 'tides', maxResults: 8 }
const FOUND = { sources: [{ url: 'https://example.com/' }], truncated: false }

// Stands in for `python -m searchpool.gateway`: notes its environment, and prints an address.
const LAUNCHER = `
  const fs = require('node:fs'), folder = process.argv[1]
  fs.appendFileSync(folder + '/runs', JSON.stringify(process.env) + '\\n')
  console.log(fs.readFileSync(folder + '/address', 'utf8'))
`

function proofFor({ url, socket }) {
  const challenge = new URL(url, 'http://localhost').searchParams.get('challenge')
  const claim = `proof ${challenge} ${socket.localAddress} ${socket.localPort}`
  return challenge && { proof: createHmac('sha256', 'a').update(claim).digest('hex') }
}

/** The plugin, mounted in front of a gateway that replies with `answer(body, request)`. */
async function mount(t, answer = () => FOUND, { command, services = {} } = {}) {
  const folder = (process.env.DSH_HOME = mkdtempSync(join(process.cwd(), 'home-')))
  const listen = async () => {
    const server = createServer(async (request, response) => {
      const reply = proofFor(request) ?? answer(await text(request), request)
      const { status = 200, ...body } = await reply
      response.writeHead(status, { connection: 'close' }).end(JSON.stringify(body))
    })
    await once(server.listen(0, '127.0.0.1'), 'listening')
    t.after(() => server.close().closeAllConnections())
    const url = `http://127.0.0.1:${server.address().port}`
    writeFileSync(join(folder, 'address'), JSON.stringify({ url, token: 's', admin_token: 'a' }))
    return server
  }
  const plugin = { server: await listen(), listen, folder, log: [] }
  const write = (...parts) => plugin.log.push(format(...parts))
  const ctx = {
    logger: { info: write, warn: write },
    web: {
      registerSearchProvider: (provider) => (plugin.provider = provider),
      registerFetchProvider: (reader) => (plugin.reader = reader),
      fetchProviders: new Map([['http', { available: () => true, fetch: () => 'a page' }]]),
    },
    ...services,
    get: (service) => ctx[service],
    effect: (setUp) => (plugin.dispose = setUp()),
    inject: ([service], setUp) => ctx[service] && setUp(ctx),
  }
  await apply(ctx, { command: command ?? [process.execPath, '-e', LAUNCHER, folder] })
  plugin.search = (signal) => plugin.provider.search(REQUEST, signal)
  plugin.runs = () => readFileSync(join(folder, 'runs'), 'utf8').trim().split('\n').map(JSON.parse)
  return plugin
}

/** The same with DSH's web server, whose `ask(path, init)` is a request from the section. */
async function mountWithRoutes(t, answer, options) {
  const routes = new Map()
  const register = ({ path, fetch }) => {
    assert.ok(!routes.has(path), `${path} is registered twice`)
    routes.set(path, fetch)
  }
  const services = { connection: { fetch: { register } } }
  const plugin = await mount(t, answer, { ...options, services })
  plugin.ask = async (path, init) => {
    const url = new URL(`http://dsh.internal/api/searchpool/${path}`)
    const response = await routes.get(url.pathname)(new Request(url, init))
    return [response.status, await response.json()]
  }
  return plugin
}

const echo = (body, { method, url, headers }) => ({ got: [method, url, headers.authorization, body] })

/** An `answer` that never replies. `hungUp` settles when the caller goes away. */
function stalling() {
  const arrival = {}
  arrival.promise = new Promise((resolve) => (arrival.resolve = resolve))
  const answer = (_, request) => {
    arrival.resolve({ hungUp: once(request.socket, 'close') })
    return new Promise(() => {})
  }
  return { answer, arrived: arrival.promise }
}

const failsWith = (promise, code, message = /./) =>
  assert.rejects(promise, (error) => {
    assert.ok(error instanceof WebError)
    assert.equal(error.code, code)
    assert.match(error.message, message)
    return true
  })

test('a result has the fields of the seam and no null', async (t) => {
  const full = { url: 'https://a.example/', title: 'A', snippet: 'a', published_at: '2026-09-01' }
  const sources = [{ ...full, score: 1 }, { url: 'https://b.example/', title: null }]
  const { search } = await mount(t, (body, { url, headers }) => {
    return { answer: JSON.stringify([url, headers.authorization, JSON.parse(body)]), sources }
  })
  assert.deepEqual(await search(), {
    content: '["/v1/search","Bearer s",{"query":"tides","max_results":8}]',
    sources: [
      { url: 'https://a.example/', title: 'A', snippet: 'a', publishedAt: '2026-09-01' },
      { url: 'https://b.example/' },
    ],
    truncated: false,
  })
})

test('an answer that only repeats the snippets is left out', async (t) => {
  const sources = [{ url: 'https://a.example/', title: 'A', snippet: 'a' }]
  const answer = 'a\nSource: A (https://a.example/)'
  const { search } = await mount(t, () => ({ answer, sources }))
  assert.deepEqual(await search(), { sources, truncated: false })
})

test("the gateway's error becomes a WebError, and its attempts go to the log", async (t) => {
  const attempts = [{ provider: 'tavily', key_id: 'work', code: 'BAD_KEY', ms: 80 }]
  const error = { code: 'WEB_PROVIDER_ERROR', message: 'Replace the key.', attempts }
  const { search, log } = await mount(t, () => ({ status: 502, error }))
  await failsWith(search(), 'WEB_PROVIDER_ERROR', /^Replace the key\.$/)
  assert.deepEqual(log, ['searchpool: tavily key work: BAD_KEY in 80 ms'])
})

test('available() starts nothing, and queries at once share one start without secrets', async (t) => {
  Object.assign(process.env, { DEEPSEEK_API_KEY: 'k', DOUBAO_SEARCH_BASE_URL: 'from-a-project' })
  const { provider, search, runs } = await mount(t)
  assert.equal(provider.available(), true)
  assert.throws(runs, { code: 'ENOENT' })
  await Promise.all([search(), search(), search(), search()])
  assert.equal(runs().length, 1)
  assert.deepEqual(Object.keys(runs()[0]).filter((name) => /DEEPSEEK|DOUBAO/.test(name)), [])
})

test('a gateway that has gone is started again', async (t) => {
  const { search, server, listen, runs } = await mount(t)
  await search()
  await listen()
  await once(server.close(), 'close')
  assert.deepEqual(await search(), FOUND)
  assert.equal(runs().length, 2)
})

test('the command runs again only now and then', async (t) => {
  t.mock.timers.enable({ apis: ['Date'] })
  const { search, runs } = await mount(t)
  await search()
  await search()
  assert.equal(runs().length, 1)
  t.mock.timers.tick(60_000)
  await search()
  assert.equal(runs().length, 2)
})

test("a stranger who takes the gateway's port is sent no token and no key", async (t) => {
  const { ask, server, listen } = await mountWithRoutes(t, echo)
  await ask('admin?path=/admin/status')
  const heard = []
  server.removeAllListeners('request').on('request', async (request, response) => {
    heard.push([request.headers.authorization, await text(request)])
    response.end('{"proof": "00"}')
  })
  await listen()
  const reply = await ask('admin?path=/admin/keys/add', { method: 'POST', body: 'tvly-new' })
  assert.deepEqual(heard, [[undefined, '']])
  assert.deepEqual(reply, [200, { got: ['POST', '/admin/keys/add', 'Bearer a', 'tvly-new'] }])
})

test('an edit whose reply is lost is not sent a second time', async (t) => {
  let received = 0
  const { ask } = await mountWithRoutes(t, (_, request) => {
    if (request.method === 'POST' && ++received) request.socket.destroy()
    return {}
  })
  await ask('admin?path=/admin/status')
  const [status] = await ask('admin?path=/admin/keys/test', { method: 'POST', body: '{}' })
  assert.deepEqual([status, received], [502, 1])
})

test('cancelling, for whatever reason, hangs up and gives WEB_ABORTED', async (t) => {
  const { answer, arrived } = stalling()
  const { search } = await mount(t, answer)
  const caller = new AbortController()
  const failed = failsWith(search(caller.signal), 'WEB_ABORTED')
  const { hungUp } = await arrived
  caller.abort('the user pressed Esc')
  await Promise.all([failed, hungUp])
  await failsWith(search(caller.signal), 'WEB_ABORTED')
})

test('one caller who cancels during the start does not fail another', async (t) => {
  const { search } = await mount(t)
  const caller = new AbortController()
  const [cancelled, other] = [search(caller.signal), search()]
  caller.abort()
  await failsWith(cancelled, 'WEB_ABORTED')
  assert.deepEqual(await other, FOUND)
})

test('disposal ends the searches in flight, and the provider', async (t) => {
  const { answer, arrived } = stalling()
  const { search, dispose, provider } = await mount(t, answer)
  const failed = failsWith(search(), 'WEB_ABORTED')
  const { hungUp } = await arrived
  dispose()
  await Promise.all([failed, hungUp])
  assert.equal(provider.available(), false)
})

for (const [fault, script, words] of [
  ['fails', 'console.error("Port 1 is taken."); process.exit(1)', /Port 1 is taken\. Try once/],
  ['prints no JSON', 'console.log("sp-admin-1")', /^(?!.*sp-admin).*searchpool doctor/],
]) {
  test(`a command that ${fault} is explained`, async (t) => {
    const { search } = await mount(t, undefined, { command: [process.execPath, '-e', script] })
    await failsWith(search(), 'WEB_PROVIDER_UNAVAILABLE', words)
  })
}

test('a command that has been uninstalled is explained', async (t) => {
  const { search } = await mount(t, undefined, { command: [join(process.cwd(), 'gone')] })
  await failsWith(search(), 'WEB_PROVIDER_UNAVAILABLE', /searchpool connect dsh/)
})

test('with the pool off and no official provider, the error names the switch', async (t) => {
  const { search, folder } = await mount(t)
  writeFileSync(join(folder, 'searchpool-switch'), 'off\r\n')
  await failsWith(search(), 'WEB_PROVIDER_UNAVAILABLE', /switch the pool on/)
})

test('a service that has changed is logged, and search still works', async (t) => {
  const { search, log } = await mount(t, undefined, { services: { connection: {} } })
  assert.match(log[0], /^searchpool: .*register/)
  assert.deepEqual(await search(), FOUND)
})

test("if DSH's patches cannot be found, its built-in provider reads pages", async (t) => {
  const { reader, log } = await mount(t)
  assert.equal(await reader.fetch({ url: 'https://example.com/' }), 'a page')
  assert.match(log[0], /which provider reads pages/)
})

test('the admin token goes to the admin API and to no other path', async (t) => {
  const { ask } = await mountWithRoutes(t, echo)
  const admin = (path, init) => ask(`admin?${new URLSearchParams({ path })}`, init)
  assert.deepEqual(await admin('/admin/history?hours=6'), [
    200,
    { got: ['GET', '/admin/history?hours=6', 'Bearer a', ''] },
  ])
  assert.deepEqual(await admin('/admin/keys/add', { method: 'POST', body: '{"remark":"团队"}' }), [
    200,
    { got: ['POST', '/admin/keys/add', 'Bearer a', '{"remark":"团队"}'] },
  ])
  for (const path of ['', '/v1/search', '/admin/../metrics', 'admin/status']) {
    assert.equal((await admin(path))[0], 400)
  }
})

test("the gateway's refusal of an edit reaches the section as it is", async (t) => {
  const error = { message: 'Too low.', problems: { rpm: 'Too low.' } }
  const { ask } = await mountWithRoutes(t, () => ({ status: 400, error }))
  assert.deepEqual(await ask('admin?path=/admin/settings'), [400, { error }])
})

test("the panels' files are routed once, however often the section opens", async (t) => {
  const { ask } = await mountWithRoutes(t, (body, request) =>
    request.url === '/dashboard/files' ? { files: ['core/app.js'] } : echo(body, request),
  )
  await ask('panels', { method: 'POST' })
  assert.deepEqual(await ask('panels', { method: 'POST' }), [200, {}])
  assert.deepEqual(await ask('panels/core/app.js'), [
    200,
    { got: ['GET', '/dashboard/core/app.js', 'Bearer s', ''] },
  ])
})

test('the switch works while the gateway cannot start', async (t) => {
  const command = [process.execPath, '-e', 'console.error("Port 1 is taken."); process.exit(1)']
  const { ask } = await mountWithRoutes(t, undefined, { command })
  assert.deepEqual(await ask('panels', { method: 'POST' }), [502, { cause: 'Port 1 is taken.' }])
  assert.deepEqual(await ask('switch'), [200, { on: true }])
  await ask('switch', { method: 'POST', body: '{"on":false}' })
  assert.deepEqual(await ask('switch'), [200, { on: false }])
})
