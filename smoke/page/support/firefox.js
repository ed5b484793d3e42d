/** Playwright sets each context's colour scheme with a command that Firefox does not have yet, and has no option to
 * leave it out. So this reaches into the version that package.json pins. */
export function skipColourScheme(browser) {
  const session = browser._connection.toImpl(browser)._browserSession;
  const send = session.send.bind(session);
  session.send = async (command, ...rest) =>
    command === "emulation.setMediaFeaturesOverride" ? {} : send(command, ...rest);
}
