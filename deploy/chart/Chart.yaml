apiVersion: v2
name: kueue-usher
description: A Kueue admission check that gets machines before a job starts
type: application
version: 0.2.0
appVersion: 0.2.0
