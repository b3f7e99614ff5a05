// Our patch replaces the whole `web` row, and so hides which provider the other patches choose for
// web_fetch. Plugins that read pages come and go, so this looks the choice up at each call.

const ID = 'search-pool'
const BUILT_IN = 'http'

export function createReader(ctx, web) {
  return {
    id: ID,
    available: () => true,
    async fetch(request, signal) {
      const id = await chosenReader(ctx).catch((error) => {
        ctx.logger.warn('searchpool: cannot tell which provider reads pages: %s', error.message)
      })
      const reader = web.fetchProviders.get(id ?? BUILT_IN)
      if (reader?.available()) return reader.fetch(request, signal)
      throw new Error(`The configured web provider "${id ?? BUILT_IN}" is missing or unavailable.`)
    },
  }
}

async function chosenReader(ctx) {
  const chosen = (await patchesOf(ctx))
    .filter((patch) => patch.id === 'web' && patch.config)
    .map((patch) => patch.config.fetchProvider)
    .findLast((id) => id !== ID)
  return chosen?.__jsExpr ? ctx.fiber.entry.evaluate(chosen.__jsExpr) : chosen
}

// DSH 0.1 keeps the patches that it started with. Later versions keep only their result.
async function patchesOf(ctx) {
  const profile = ctx.get('profileContext')
  if (!profile) return ctx.fiber.entry.parent.tree.config.patches
  const { readProfilePatches } = await import('@deepseek-ai/dsh-app-boot')
  return readProfilePatches('dsh', profile)
}
