// The settings section in DSH's web UI: a switch above the dashboard's panels. The panels and their
// data come from the gateway through the plugin's host half (relay.js).
//
// A plugin that throws as it loads, or requires a service that is missing, blanks DSH's whole page.

window.__ModuleLoader__.load({
  id: 'dsh-searchpool',
  factory(require) {
    const PANELS = ['overview', 'keys', 'clients', 'usage', 'activity', 'settings']
    const WORDS = {
      en: {
        title: 'Search pool',
        use: 'Search through the pool',
        on: 'On: web search uses the keys below.',
        off: "Off: web search uses DeepSeek's own service.",
        notSwitched: 'The switch did not change.',
        loading: 'Starting searchpool…',
        notLoaded: 'The keys and settings did not load. To find out why, run: searchpool doctor',
        again: 'Try again',
      },
      zh: {
        title: '搜索池',
        use: '通过搜索池搜索',
        on: '已开启：网页搜索使用下方的密钥。',
        off: '已关闭：网页搜索使用 DeepSeek 自带的服务。',
        notSwitched: '开关未能切换。',
        loading: '正在启动 searchpool…',
        notLoaded: '未能加载密钥和设置。要查明原因，请运行：searchpool doctor',
        again: '重试',
      },
    }
    const HINT = { margin: 0, color: 'var(--dsw-alias-label-tertiary)', overflowWrap: 'anywhere' }
    const STYLES = {
      section: { color: 'var(--dsw-alias-label-primary)', fontSize: 14, lineHeight: '22px' },
      header: { display: 'flex', alignItems: 'center', marginTop: 12 },
      title: { flex: 1, margin: 0, fontSize: 16, fontWeight: 500, lineHeight: '24px' },
      notice: { display: 'grid', gap: 8, justifyItems: 'start', marginTop: 20 },
      problem: { margin: 0, color: 'var(--dsw-alias-state-error-primary)' },
    }

    const wordsFor = (language) => WORDS[/^zh\b/.test(language) ? 'zh' : 'en']

    // Relative to the page, since DSH may be served under a prefix.
    const address = (path) => new URL(`api/searchpool/${path}`, document.baseURI).href

    const send = (method, path, body) =>
      fetch(address(path), {
        method,
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify(body),
      })

    const request = (method, path, body) =>
      send(method, `admin?${new URLSearchParams({ path })}`, body)

    async function ask(method, path, body) {
      const response = await send(method, path, body)
      const reply = await response.json().catch(() => ({}))
      if (!response.ok) throw new Error(reply.cause ?? `HTTP ${response.status}`)
      return reply
    }

    // DSH keeps the page's root in step with its language and theme.
    const page = document.documentElement
    const pageLanguage = () => page.lang
    const pageTheme = () => page.style.colorScheme || 'auto'
    function watchPage(changed) {
      const observer = new MutationObserver(changed)
      observer.observe(page, { attributeFilter: ['lang', 'style'] })
      return () => observer.disconnect()
    }

    // Escape would otherwise close all of DSH's settings, and not only the dialog in front.
    function keepKeysInDialog(event) {
      if (event.composedPath().some((node) => node.localName === 'dialog')) event.stopPropagation()
    }

    function createSection() {
      const React = require('react')
      const { createElement: h, useEffect, useRef, useState, useSyncExternalStore } = React
      const { Button, Switch } = require('@deepseek-ai/dsh-client-ui-primitives')

      function Problem({ text, error, children }) {
        return h(
          'div',
          { role: 'alert', style: STYLES.notice },
          h('p', { style: STYLES.problem }, text),
          h('p', { style: HINT }, error.message),
          children,
        )
      }

      function Header({ words }) {
        const [on, setOn] = useState()
        const [error, setError] = useState()
        const show = (state) => {
          setOn(state.on)
          setError()
        }
        // If the host half is down, the panels below say so.
        useEffect(() => void ask('GET', 'switch').then(show, () => {}), [])
        const onChange = (on) => ask('POST', 'switch', { on }).then(show, setError)
        const known = on !== undefined
        return h(
          'div',
          null,
          h(
            'div',
            { style: STYLES.header },
            h('h2', { style: STYLES.title }, words.title),
            known && h(Switch, { checked: on, label: words.use, onChange }),
          ),
          known && h('p', { style: { ...HINT, marginTop: 8 } }, on ? words.on : words.off),
          error && h(Problem, { text: words.notSwitched, error }),
        )
      }

      function Panels({ mount, language, theme }) {
        const element = useRef()
        const mounted = useRef()
        useEffect(() => {
          element.current.onkeydown = keepKeysInDialog
          mounted.current = mount(element.current, { request, panels: PANELS, language, theme })
          return mounted.current
        }, [mount])
        useEffect(() => void mounted.current.update({ language, theme }), [language, theme])
        // DSH turns Tab back at the last control that it sees, and it sees none in a shadow root.
        return h('div', null, h('div', { ref: element }), h('div', { tabIndex: 0 }))
      }

      return function Section() {
        const language = useSyncExternalStore(watchPage, pageLanguage)
        const theme = useSyncExternalStore(watchPage, pageTheme)
        const [{ mount, error }, setLoaded] = useState({})
        const words = wordsFor(language)
        function load() {
          setLoaded({})
          ask('POST', 'panels')
            .then(() => import(address('panels/panels.js')))
            .then(setLoaded, (error) => setLoaded({ error }))
        }
        useEffect(load, [])
        const again = h(Button, { variant: 'outline', onClick: load }, words.again)
        return h(
          'section',
          { 'aria-label': words.title, style: STYLES.section },
          h(Header, { words }),
          mount && h(Panels, { mount, language, theme }),
          error && h(Problem, { text: words.notLoaded, error }, again),
          !mount && !error && h('p', { style: { ...HINT, marginTop: 20 } }, words.loading),
        )
      }
    }

    function addSection(ctx) {
      const label = () => wordsFor(ctx.get('locale')?.getSnapshot().active).title
      const slot = { name: 'settings.section', id: 'searchpool', order: 40, label }
      try {
        const Section = createSection()
        ctx.slots.inject(slot.name, () => ctx.slots.register(slot, Section))
      } catch (error) {
        console.warn('searchpool: no settings section in this version of DSH:', error)
      }
    }

    return { apply: (ctx) => void ctx.inject(['slots'], addSection) }
  },
})
