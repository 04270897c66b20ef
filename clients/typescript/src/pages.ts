import type { CallOptions } from "@connectrpc/connect";

/**
 * Each page of a list, fetched when it is reached. `options` go to each call. A page that reached its cost cap can
 * hold no items and still have a successor.
 */
export async function* pages<
  Request extends { pageToken?: string | undefined },
  Page extends { nextPageToken: string },
>(
  list: (request: Request, options?: CallOptions) => Promise<Page>,
  request: NoInfer<Request>,
  options?: CallOptions,
): AsyncGenerator<Page, void> {
  for (let wanted = request; ;) {
    const page = await list(wanted, options);
    wanted = { ...request, pageToken: page.nextPageToken };
    yield page;
    if (!wanted.pageToken) {
      return;
    }
  }
}
