// SERVER names the binary under test, and CHROMIUM and FIREFOX the browsers.
import { defineConfig } from "@playwright/test";

// Chromium heeds only its last `--disable-features`, so this list has to name those that Playwright turns off too.
const FEATURES_OFF = [
  // Each window would load two pages for an address bar that nobody sees, and start a process that nobody uses.
  "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess",
  // These call other hosts.
  "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch",
  // These get in the way of driving the browser.
  "AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose",
  "HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,PaintHolding,ThirdPartyStoragePartitioning",
];

export default defineConfig({
  testMatch: "*.spec.js",
  outputDir: "../../target/page-results",
  forbidOnly: true,
  fullyParallel: true,
  workers: 2,
  timeout: 120_000,
  expect: { timeout: 30_000 },
  reporter: "list",
  use: {
    locale: "en-US",
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
      args: ["--disable-gpu", `--disable-features=${FEATURES_OFF}`],
    },
  },
  projects: [
    {
      name: "firefox",
      testMatch: "firefox.spec.js",
      // This channel drives an ordinary Firefox, over WebDriver BiDi.
      use: {
        browserName: "firefox",
        channel: "moz-firefox",
        launchOptions: { executablePath: process.env.FIREFOX ?? "/usr/bin/firefox-esr" },
      },
    },
    { name: "chromium", testIgnore: "firefox.spec.js" },
  ],
});
