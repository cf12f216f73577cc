//! The library as its documentation and examples use it, and the error that each failure gives.

use std::{
    fmt::{Debug, Display},
    fs::File,
    hash::Hash,
    io,
    os::fd::AsFd,
    panic::{RefUnwindSafe, UnwindSafe},
    time::Duration,
};

use clockcorr::{
    Clock, Converted, Converter, Error, EventTimes, Model, Nanos, ReadError, RouteError,
    TableOptions, Ticks, Timestamp, TimestampError, Userpage, UserpageReader,
};
use clockcorr_tests::run::Scratch;
use serde_json::json;

use super::{
    inputs::{fixture, folder, readings, table},
    json_keys::parse,
};

/// These compile only while the types have the traits.
const _: () = {
    const fn shareable<T: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    const fn key<T: Copy + Display + Eq + Hash + Ord>() {}
    const fn value<T: Copy + Eq>() {}
    const fn with_default<T: Default + PartialEq>() {}
    const fn error<T: std::error::Error + From<io::Error> + Send + Sync + 'static>() {}
    const fn debug<T: Debug>() {}

    shareable::<(Model, Converter, Converted<Nanos>, TableOptions)>();
    shareable::<(Clock, Nanos, Ticks, Userpage, EventTimes)>();
    key::<Clock>();
    key::<Nanos>();
    key::<Ticks>();
    value::<(Converted<Nanos>, Converted<Ticks>, Userpage, EventTimes)>();
    with_default::<(Nanos, Ticks, TableOptions, Userpage)>();
    error::<Error>();
    debug::<UserpageReader>();
};

fn read(bytes: impl AsRef<[u8]>) -> Result<Model, Error> {
    Model::read(bytes.as_ref(), &TableOptions::default())
}

#[test]
fn clocks_keep_their_names_aliases_and_order() {
    let clocks: [(Clock, &str, &[&str]); 8] = [
        (
            Clock::Counter,
            "counter",
            &["tsc", "cntvct", "cycles", "ticks"],
        ),
        (
            Clock::Monotonic,
            "monotonic",
            &["CLOCK_MONOTONIC", "mono", "bpf", "ktime"],
        ),
        (
            Clock::MonotonicRaw,
            "monotonic_raw",
            &["mono_raw", "monotonic-raw", "raw"],
        ),
        (Clock::Perf, "perf", &["sched", "sched_clock"]),
        (Clock::Boottime, "boottime", &["boot"]),
        (
            Clock::Realtime,
            "realtime",
            &["real", "wall", "utc", "unix"],
        ),
        (Clock::Tai, "tai", &["TAI"]),
        (Clock::Ptp(3_u16), "ptp3", &["/dev/ptp3"]),
    ];
    assert!(clocks.is_sorted_by_key(|(clock, ..)| *clock));
    for (clock, name, aliases) in clocks {
        assert_eq!(clock.to_string(), name);
        assert_eq!(json!(clock), name);
        assert_eq!(serde_json::from_value::<Clock>(json!(name)).unwrap(), clock);
        for alias in aliases {
            assert_eq!(alias.parse::<Clock>().unwrap(), clock);
        }
    }
}

#[test]
fn times_and_counter_values_are_decimal_strings() {
    assert_eq!(Nanos(i64::MIN).to_string(), "-9223372036854775808");
    assert_eq!(Ticks(u64::MAX).to_string(), "18446744073709551615");
    let both = (Nanos(-5), Ticks(7));
    assert_eq!(json!(both), json!(["-5", "7"]));
    assert_eq!(
        serde_json::from_value::<(Nanos, Ticks)>(json!(both)).unwrap(),
        both
    );
}

#[test]
fn a_model_converts_in_every_direction() -> Result<(), Error> {
    let mut options = TableOptions::default();
    options.clock = Some(Clock::Tai);
    options.counter_bits = Some(48_u8);
    options.counter_hz = Some(2e9_f64);
    let own = readings().map(|(before, ticks, after)| (Nanos(before), Ticks(ticks), Nanos(after)));
    for model in [
        Model::fit(own, &options)?,
        Model::read(table().as_bytes(), &options)?,
    ] {
        let clocks: Vec<Clock> = model.clocks();
        assert_eq!(clocks, [Clock::Tai]);
        let damage: Option<&str> = model.damage();
        assert_eq!(damage, None);
        let report: String = model.report_json();
        assert_eq!(parse(&report)["declared"]["hz"], 2e9);

        let converter: Converter = model.converter(Clock::Tai, None::<u16>)?;
        let time: Converted<Nanos> = converter.time(Ticks(3_000_000_000))?;
        let Converted {
            value,
            bound_ns,
            extrapolated,
            ..
        } = time;
        assert_eq!(value, Nanos(1_001_500_000_000));
        assert!(bound_ns < 100_u64 && !extrapolated);
        assert!(converter.time(Ticks(5_000_000_000))?.extrapolated);
        let counter: Converted<Ticks> = converter.counter(value)?;
        assert_eq!(counter.value, Ticks(3_000_000_000));
        let mut times = vec![Nanos(0)];
        converter.times(&[counter.value], &mut times)?;
        assert_eq!(times, [Nanos(0), value]);
    }

    let model = Model::load(fixture("steady.mcap"))?;
    let monotonic = model.converter(Clock::Monotonic, Some(1))?;
    let realtime = model.converter(Clock::Realtime, None)?;
    let wall: Converted<Nanos> = monotonic.time_in(&realtime, Nanos(3_601_000_000_000))?;
    assert_eq!(wall.value, Nanos(1_800_000_001_000_000_000));
    Ok(())
}

#[test]
fn a_route_converts_text_from_any_clock_to_any_other() -> Result<(), Error> {
    let (from, to) = ("tsc".parse()?, "mono".parse()?);
    let route = read(table())?.route(from, to, None)?;
    let routed = route.convert(Timestamp::parse("0xb2d05e00", from)?)?;
    assert_eq!(routed.value, Timestamp(1_001_500_000_000));
    assert!(routed.bound_ns.is_some_and(|bound_ns| bound_ns < 100));

    let fraction = Timestamp::parse("1.5", from).unwrap_err();
    assert!(matches!(
        fraction,
        Error::Timestamp(TimestampError::PartOfATick(_))
    ));
    let unknown = "sundial".parse::<Clock>();
    assert!(matches!(unknown, Err(Error::UnknownClock(name)) if name == "sundial"));
    Ok(())
}

#[test]
fn every_stored_recording_opens_whole() {
    for name in ["steady.mcap", "faulty.mcap", "arm.mcap"] {
        let model = Model::load(fixture(name)).unwrap();
        assert_eq!(model.damage(), None, "{name}");
        assert!(model.clocks().contains(&Clock::Monotonic), "{name}");
    }
}

#[test]
fn load_opens_a_recording_a_bundle_and_a_folder_alike() -> Result<(), Error> {
    let scratch = folder();
    scratch
        .run("report steady.mcap --bundle bundle.zip")
        .exits(0);
    std::fs::create_dir(scratch.path("watched"))?;
    scratch.write("watched/steady.mcap", scratch.read("steady.mcap"));
    for name in ["steady.mcap", "bundle.zip", "watched"] {
        let route =
            Model::load(scratch.path(name))?.route(Clock::Monotonic, Clock::Realtime, None)?;
        let wall = route.convert(Timestamp(3_601_000_000_000))?;
        assert_eq!(wall.value, Timestamp(1_800_000_001_000_000_000), "{name}");
    }
    Ok(())
}

#[test]
fn load_names_the_file_in_its_errors() {
    let scratch = Scratch::default();
    let missing = Model::load(scratch.path("missing.mcap")).unwrap_err();
    assert!(missing.to_string().contains("missing.mcap"), "{missing}");
    assert!(matches!(missing.root(), Error::Io(error) if error.kind() == io::ErrorKind::NotFound));

    scratch.write("empty.csv", "");
    let empty = Model::load(scratch.path("empty.csv")).unwrap_err();
    assert!(empty.to_string().contains("empty.csv"), "{empty}");
    assert!(matches!(empty, Error::At { .. }));
    assert!(matches!(empty.root(), Error::Read(ReadError::Empty)));
}

#[test]
fn unusable_input_is_a_read_error() {
    let recording = std::fs::read(fixture("steady.mcap")).unwrap();
    let mut future = recording.clone();
    // This byte is the format version in the MCAP profile.
    future[31] = b'9';
    let unusable: [&[u8]; 8] = [
        b"",
        b"hello\n",
        b"counter,time_ns\n1,1\n",
        b"counter,time_ns\n1,1\n1,1\n",
        b"PERFILE2",
        b"PK\x03\x04",
        &recording[..60],
        &future,
    ];
    for bytes in unusable {
        let error = read(bytes).unwrap_err();
        assert!(matches!(error.root(), Error::Read(_)), "{error:?}");
    }
    let cut = read(&recording[..recording.len() / 2]).unwrap();
    assert!(cut.damage().is_some());

    let mut narrow = TableOptions::default();
    narrow.counter_bits = Some(8);
    assert!(matches!(
        Model::read(table().as_bytes(), &narrow).unwrap_err().root(),
        Error::Read(ReadError::CounterTooWide { bits: 8, .. })
    ));
    assert!(matches!(
        Model::read(&recording[..], &narrow).unwrap_err().root(),
        Error::Read(ReadError::TableOptionsOnRecording)
    ));
    assert!(matches!(
        Model::fit([], &narrow).unwrap_err().root(),
        Error::Read(ReadError::TooFewRows { rows: 0, .. })
    ));
}

#[test]
fn an_unusable_row_is_named_by_its_line() {
    let malformed = read("counter,time_ns\n1,1\nx,2\n").unwrap_err();
    let reversed = [(Nanos(9), Ticks(1), Nanos(8))];
    let reversed = Model::fit(reversed, &TableOptions::default()).unwrap_err();
    for (error, start) in [(malformed, "line 3: "), (reversed, "line 1: ")] {
        assert!(matches!(error.root(), Error::Read(_)), "{error:?}");
        assert!(error.to_string().starts_with(start), "{error}");
    }
}

#[test]
fn a_refused_conversion_has_a_variant_for_its_cause() {
    let faulty = Model::load(fixture("faulty.mcap")).unwrap();
    assert!(matches!(
        faulty.converter(Clock::Ptp(0), Some(0)),
        Err(Error::Route(RouteError::NoModel { .. }))
    ));
    for cpu in [None, Some(7)] {
        assert!(matches!(
            faulty.converter(Clock::Monotonic, cpu),
            Err(Error::Route(RouteError::CpusOutOfStep { .. }))
        ));
    }

    // The wall clock was set back by half a second, two seconds into the recording.
    let twice = Nanos(1_800_000_001_750_000_000);
    let realtime = faulty.converter(Clock::Realtime, Some(0)).unwrap();
    let Err(Error::Ambiguous { value, cause, .. }) = realtime.counter(twice) else {
        panic!()
    };
    assert!(value == i128::from(twice.0) && !cause.is_empty());

    let monotonic = read(table())
        .unwrap()
        .converter(Clock::Monotonic, None)
        .unwrap();
    let before_zero = monotonic.counter(Nanos(999_000_000_000));
    let Err(Error::OutOfRange { value, cause, .. }) = before_zero else {
        panic!()
    };
    assert!(value == 999_000_000_000_i128 && !cause.is_empty());
}

#[test]
fn a_userpage_does_the_kernels_arithmetic() {
    let mut page = Userpage::default();
    page.cap_user_time = true;
    page.cap_user_time_zero = true;
    page.cap_user_time_short = false;
    page.cap_user_rdpmc = false;
    page.time_mult = 1_u32 << 30;
    page.time_shift = 31_u16;
    page.time_zero = Nanos(7);
    page.time_offset = Nanos(-400);
    page.time_cycles = Ticks(0);
    page.time_mask = Ticks(0);
    page.index = 0_u32;
    page.time_enabled = 900_u64;
    page.time_running = 300_u64;

    let times = EventTimes {
        enabled_ns: 1000_u64,
        running_ns: 300_u64,
    };
    assert_eq!(page.perf_time(Ticks(1000)), Some(Nanos(507)));
    assert_eq!(page.event_times(Ticks(1000)), Some(times));
    assert_eq!(page.hz(), Some(2e9));
    let both = (page, times);
    assert_eq!(
        serde_json::from_value::<(Userpage, EventTimes)>(json!(both)).unwrap(),
        both
    );
}

#[test]
fn this_machine_can_be_read_or_says_why_not() -> Result<(), Error> {
    let mut recording = Vec::new();
    clockcorr::record(Duration::from_millis(500), &mut recording)?;
    assert!(read(recording)?.clocks().contains(&Clock::Monotonic));
    let full = clockcorr::record(Duration::ZERO, File::create("/dev/full")?);
    assert!(matches!(full.unwrap_err().root(), Error::Io(_)));

    let file = File::open("/dev/null")?;
    let no_event = UserpageReader::from_event(file.as_fd()).unwrap_err();
    assert!(matches!(no_event.root(), Error::Capture(_)), "{no_event:?}");
    match UserpageReader::open() {
        Ok(reader) => {
            let page: Userpage = reader.read()?;
            let (again, counter): (Userpage, Ticks) = reader.read_with_counter()?;
            assert!(again.time_shift == page.time_shift && counter > Ticks(0));
        }
        Err(error) => assert!(matches!(error.root(), Error::Capture(_))),
    }
    Ok(())
}
