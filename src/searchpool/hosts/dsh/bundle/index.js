// DSH 0.1 refuses to start if a plugin fails to load, throws, or waits for a missing service. So
// this file imports nothing up front, requires no service, and catches whatever the rest does.

export const name = 'searchpool'

export async function apply(ctx, config) {
  const report = (error) => ctx.logger.warn('searchpool: %s', error?.message ?? error)
  const using = (service, setUp) =>
    ctx.inject([service], (scope) => {
      try {
        setUp(scope)
      } catch (error) {
        report(error)
      }
    })

  // Pages are read even if the rest does not load.
  await import('./reader.js').then(({ createReader }) => {
    using('web', ({ web }) => web.registerFetchProvider(createReader(ctx, web)))
  }, report)

  try {
    const { start } = await import('./plugin.js')
    start(ctx, config ?? {}, using)
  } catch (error) {
    report(error)
    using('web', ({ web }) => web.registerSearchProvider(brokenProvider(error)))
  }
}

// Without it, the model would hear only that no such provider is registered.
function brokenProvider(cause) {
  return {
    id: 'search-pool',
    available: () => true,
    async search() {
      throw new Error(
        `searchpool's plugin did not load (${cause?.message}). ` +
          'Ask the user to run `searchpool connect dsh` and restart DeepSeek Harness.',
      )
    },
  }
}
