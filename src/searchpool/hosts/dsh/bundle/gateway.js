// Reaching the gateway. A command of searchpool's finds or starts it, and prints where it is.

import { execFile } from 'node:child_process'
import { createHmac, randomUUID } from 'node:crypto'
import { homedir } from 'node:os'
import { promisify } from 'node:util'

// The command is asked again now and then, since it prefers a gateway that was started by hand.
const REMEMBERED_MS = 15_000
const PROOF_MS = 3_000
const START_MS = 70_000

// DSH's environment holds the model's key, so only these go on. The last of them tell the dashboard
// where the connected agents keep their settings.
const SYSTEM = new RegExp(
  '^(PATH|PATHEXT|HOME|USER|LANG|LC_\\w+|TZ|TE?MP|TMPDIR|XDG_\\w+|SSL_CERT_(FILE|DIR)|' +
    'SYSTEMROOT|USERPROFILE|(LOCAL)?APPDATA|' +
    '(DSH|CODEX|HERMES|KIMI_CODE)_HOME|CLAUDE_CONFIG_DIR|PI_CODING_AGENT_DIR)$',
  'i',
)
// And these, unless `searchpool connect` has recorded them along with the command.
const SEARCH = /^(SEARCHPOOL|TAVILY|EXA|DOUBAO_SEARCH|CLOUDS_WAY)_|^(HTTPS?|ALL|NO)_PROXY$/i

export class Gateway {
  #command
  #variables
  #closing = new AbortController()
  #lookup
  #found

  /** `variables()` gives the names and values from which the command's environment is picked. */
  constructor(command, variables) {
    this.#command = command
    this.#variables = variables
  }

  get closed() {
    return this.#closing.signal.aborted
  }

  /** Cancels what is in flight. The gateway serves other programs too, and exits when idle. */
  close() {
    this.#closing.abort()
  }

  async fetch(path, { admin = false, signal, ...request } = {}) {
    signal = AbortSignal.any([this.#closing.signal, signal].filter(Boolean))
    const { url, token, admin_token } = await this.#reach(signal)
    return fetch(url + path, {
      ...request,
      headers: {
        authorization: `Bearer ${admin ? admin_token : token}`,
        'content-type': 'application/json',
      },
      redirect: 'error',
      signal,
    })
  }

  async #reach(signal) {
    const found = this.#found
    if (found && Date.now() - found.at < REMEMBERED_MS && (await isStillOurs(found, signal))) {
      return found
    }
    signal.throwIfAborted()
    this.#lookup ??= this.#findOrStart().finally(() => (this.#lookup = undefined))
    return unlessAborted(this.#lookup, signal)
  }

  async #findOrStart() {
    const [program, ...args] = this.#command ?? ['searchpool', 'dsh', 'gateway']
    const passes = ([name]) => SYSTEM.test(name) || (!this.#command && SEARCH.test(name))
    const { stdout } = await promisify(execFile)(program, args, {
      // Never the agent's project, whose files could stand in for a program or a module.
      cwd: homedir(),
      env: Object.fromEntries(this.#variables().filter(passes)),
      signal: this.#closing.signal,
      timeout: START_MS,
      windowsHide: true,
    })
    try {
      return (this.#found = { ...JSON.parse(stdout), at: Date.now() })
    } catch {
      // The parser's own message would quote the tokens.
      throw new Error('its command printed something other than an address')
    }
  }
}

/** What went wrong, in the command's last words if it had any. */
export function causeOf(error) {
  return error.stderr?.trim().split('\n').at(-1) || error.cause?.message || error.message
}

/** A port can change hands, so its listener must show that it knows the admin token. */
async function isStillOurs({ url, admin_token }, signal) {
  const challenge = randomUUID()
  const [, host, port] = /^http:\/\/\[?(.+?)\]?:(\d+)$/.exec(url)
  const expected = createHmac('sha256', admin_token).update(`proof ${challenge} ${host} ${port}`)
  try {
    const response = await fetch(`${url}/healthz?challenge=${challenge}`, {
      redirect: 'error',
      signal: AbortSignal.any([signal, AbortSignal.timeout(PROOF_MS)]),
    })
    return (await response.json()).proof === expected.digest('hex')
  } catch {
    return false
  }
}

/** One caller's cancellation must not end the start-up for which others wait too. */
function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason)
    signal.addEventListener('abort', abort, { once: true })
    promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort))
  })
}
