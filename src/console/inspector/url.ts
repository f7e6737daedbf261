export const STATELY_INSPECTOR = 'https://stately.ai/inspect';
