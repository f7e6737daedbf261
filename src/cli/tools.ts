/** The demo and chaos are in the package, but not in the image. */
import { UserError } from '../util/errors.ts';

export function loadTool<Tool>(loading: Promise<Tool>): Promise<Tool> {
  return loading.catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ERR_MODULE_NOT_FOUND') throw error;
    throw new UserError(`This installation lacks the command (${error.message}); run it from the npm package.`);
  });
}
